# It gives each pod the name RELEASE-ROLE-INDEX.RELEASE.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels:
    {{- include "oarlock.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "oarlock.labels" . | nindent 4 }}
  ports:
    - {name: metrics, port: 9090}
---
# Gloo and NCCL choose their own ports, and neither authenticates nor encrypts.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}
  labels:
    {{- include "oarlock.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "oarlock.labels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              {{- include "oarlock.labels" . | nindent 14 }}
    - ports: [{port: 9090}]
