# Values for prometheus-community/kube-prometheus-stack, so that it finds what the chart's `monitoring` makes.
prometheus:
  prometheusSpec:
    podMonitorSelectorNilUsesHelmValues: false
    ruleSelectorNilUsesHelmValues: false
grafana:
  sidecar:
    dashboards: {enabled: true, searchNamespace: ALL}
