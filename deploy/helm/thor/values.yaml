image:
  # Required: the image that contains your views.
  repository: ""
  # Defaults to the chart's appVersion.
  tag: ""
  pullSecrets: []

# Required: a Secret whose keys are settings, such as THOR_TOKEN, THOR_SOURCE_URL, THOR_MONGO_URL and
# THOR_REDIS_URL, and any THOR_SOURCE_<NAME>_URL, THOR_STORE_<NAME>_URL or THOR_CACHE_URL. The chart never
# contains a secret itself.
secretName: ""
# A Secret to mount at /etc/thor, for certificates.
filesSecretName: ""

# Any setting that is not secret.
settings:
  # Required.
  THOR_KAFKA_BROKERS: ""
  THOR_NAMESPACE: thor
  THOR_PARTITIONS: 16

# Passes --allow-removals, for a deploy that is meant to remove over 20% of a view's documents. Unset it afterwards.
allowRemovals: false

# One Deployment per role. Each role also accepts nodeSelector, tolerations, affinity and podAnnotations.
roles:
  router:
    # One router reads each replication slot; the other is a standby.
    replicas: 2
    resources: { requests: { cpu: 500m, memory: 384Mi }, limits: { memory: 1Gi } }
  host:
    replicas: 2
    # Requires KEDA. maxReplicas protects the source, because lag can mean that the source is overloaded.
    autoscaling:
      enabled: true
      maxReplicas: 8
      # Target consumer lag per host, in Kafka records.
      lagThreshold: 2000
      # The name of a KEDA TriggerAuthentication, if Kafka needs TLS or SASL.
      authenticationRef: ""
    resources: { requests: { cpu: "1", memory: 512Mi }, limits: { memory: 1Gi } }
  worker:
    replicas: 2
    resources: { requests: { cpu: 250m, memory: 384Mi }, limits: { memory: 1Gi } }
  api:
    replicas: 2
    autoscaling:
      enabled: true
      maxReplicas: 20
      cpuPercent: 70
    resources: { requests: { cpu: "1", memory: 384Mi }, limits: { memory: 1Gi } }

mongos:
  # False: THOR_MONGO_URL points to a replica set or shared mongos routers.
  # True: each pod runs a mongos sidecar, and THOR_MONGO_URL must point to 127.0.0.1:27017.
  sidecar: false
  image: mongo:8.0
  # The config server replica set, such as config/cfg-0:27019,cfg-1:27019.
  configdb: ""
  # A Secret with the cluster's key file under the key "keyfile".
  keyFileSecretName: ""
  extraArgs: []
  resources: { requests: { cpu: 250m, memory: 256Mi }, limits: { memory: 1Gi } }

# For the Prometheus Operator.
monitoring:
  podMonitor: false
  # Pass --set-file monitoring.rules=deploy/prometheus/alerts.yml, for one release per Prometheus.
  rules: ""
  # Labels that match the selectors of your Prometheus.
  labels: {}
