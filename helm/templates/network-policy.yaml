{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "lymphlens.name" . }}
  labels: {{- include "lymphlens.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "lymphlens.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: {{ toJson .Values.networkPolicy.webFrom }}
      ports: [{ port: web }]
    - from: {{ toJson .Values.networkPolicy.metricsFrom }}
      ports: [{ port: metrics }]
    {{- if .Values.dicom.enabled }}
    - from: {{ toJson .Values.networkPolicy.dicomFrom }}
      ports: [{ port: dicom }]
    {{- end }}
  egress:
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    {{- range .Values.networkPolicy.egress }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
