apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "lymphlens.name" . }}
  labels: {{- include "lymphlens.labels" . | nindent 4 }}
data:
  lymphlens.toml: | {{- include "lymphlens.settings" . | nindent 4 }}
