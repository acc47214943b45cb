# Dask's settings for a scheduler, a worker or a client of a standing cluster. Put this file in
# /etc/dask, and the role's folder from certificates.sh at /etc/pipeline/tls.
distributed:
  comm:
    require-encryption: true      # without its certificate, a process refuses to start
    default-scheme: tls
    tls:
      ca-file: /etc/pipeline/tls/ca.pem
      scheduler: &role
        cert: /etc/pipeline/tls/cert.pem
        key: /etc/pipeline/tls/key.pem
      worker: *role
      client: *role
  scheduler:
    preload: [pipeline.execution.dashboard]   # on loopback, only the scheduler's user may watch
    dashboard:
      bokeh-application:
        allow_websocket_origin: ["127.0.0.1:8787", "localhost:8787"]
  worker:
    memory:
      target: false               # spilling would put genotypes outside the workspace
      spill: false
      pause: false
    http:
      routes: []                  # any user of a worker's machine could read them
    profile:
      enabled: false
  nanny:
    pre-spawn-environ:
      MALLOC_TRIM_THRESHOLD_: 268435456   # Dask's 64 KiB makes every large array a fresh mapping
