apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: reins
resources:
  - namespace.yaml
  - gateway.yaml
  - controller.yaml
  - role.yaml
images:
  # Build it from the Dockerfile beside this file, and name it here.
  - name: reins
    newName: reins
    newTag: 0.1.0
