{{- if .Values.monitoring.enabled }}
{{- $labels := merge (include "lymphlens.labels" . | fromYaml) .Values.monitoring.labels }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "lymphlens.name" . }}
  labels: {{ toJson $labels }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "lymphlens.selector" . | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - { port: metrics, interval: 30s }
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "lymphlens.name" . }}
  labels: {{ toJson $labels }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "lymphlens.name" . }}-grafana
  labels: {{ merge (dict "grafana_dashboard" "1") $labels | toJson }}
data:
  lymphlens.json: {{ .Files.Get "files/grafana.json" | quote }}
{{- end }}
