apiVersion: v1
kind: ServiceAccount
metadata:
  name: reins-controller
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: reins-controller
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, get, list, watch, delete]
  # Deleting is for a pod whose Job someone removed without it, and to shorten a grace period.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # An event is the only trace of a pod that was not admitted.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: reins-controller
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: reins-controller
subjects:
  - kind: ServiceAccount
    name: reins-controller
