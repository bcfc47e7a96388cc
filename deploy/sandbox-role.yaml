# The least that `--engine kubernetes` needs, in the namespace of its pods. docs/pods.md says how to bind it.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: reins-sandboxes
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, list, watch, delete]
  # A WebSocket begins with a GET, and newer servers also ask whether its user may create.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  # One for each version of the program that is a sandbox's first process.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
