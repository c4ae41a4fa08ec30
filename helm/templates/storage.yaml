{{- if not .Values.storage.existingClaim }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "lymphlens.name" . }}
  labels: {{- include "lymphlens.labels" . | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep # Signed reports outlive `helm uninstall`.
spec:
  accessModes: [{{ .Values.storage.accessMode }}]
  {{- with .Values.storage.className }}
  storageClassName: {{ . | quote }}
  {{- end }}
  resources:
    requests: { storage: {{ .Values.storage.size | quote }} }
{{- end }}
