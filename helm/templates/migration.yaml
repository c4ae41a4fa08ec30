{{- /* A failure stops the upgrade before any pod is replaced. SQLite is migrated by its one pod. */}}
{{- if .Values.database.secretName }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "lymphlens.name" . }}-migration
  labels: {{- include "lymphlens.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template:
    metadata:
      labels:
        {{- include "lymphlens.labels" . | nindent 8 }}
        app.kubernetes.io/component: migration
    spec:
      {{- include "lymphlens.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: migration
          args: [migrate, --data, /tmp/unused]
          {{- $resources := dict "requests" (dict "cpu" "100m" "memory" "256Mi") "limits" (dict "memory" "1Gi") }}
          {{- include "lymphlens.container" (dict "root" . "role" (dict "gpu" false "threads" 1 "resources" $resources)) | nindent 10 }}
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: tmp, emptyDir: {} }
{{- end }}
