# The build runs these once, so that the code cache holds what everyday policies need. Their verdicts do not matter.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: warm-up
spec:
  rules:
    - name: conditions
      match:
        any:
          - resources:
              kinds: [Pod]
      exclude:
        any:
          - resources:
              namespaces: [kube-*]
      preconditions:
        all:
          - key: "{{ request.operation || 'BACKGROUND' }}"
            operator: NotEquals
            value: DELETE
      validate:
        message: "{{ request.object.metadata.name }} has an unknown registry"
        foreach:
          - list: request.object.spec.[initContainers, containers][]
            deny:
              conditions:
                any:
                  - key: "{{ element.ports[].name || `[]` }}"
                    operator: AnyNotIn
                    value: [http, metrics]
                  - key: "{{ length(element.name) }}"
                    operator: Equals
                    value: 0
    - name: patterns
      match:
        any:
          - resources:
              kinds: [Pod]
      validate:
        message: limits are required
        anyPattern:
          - metadata:
              =(annotations):
                =(example.com/*): "?*"
            spec:
              =(volumes):
                - X(hostPath): "null"
              containers:
                - resources:
                    limits:
                      memory: "<=1Gi | 2Gi"
          - spec:
              priority: ">0"
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: warm-up-cel
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
  validations:
    - expression: >-
        object.spec.containers.all(c, has(c.image) && !(c.name in ["a", "b"]) && size(c.name) > 0 && c.?tty.orValue(false) == false)
