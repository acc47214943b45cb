# A scheduler and workers on one machine, with mutual TLS. In this folder:
#   ../certificates.sh ~/tls
#   export LAB=/srv/lab TLS=~/tls LAB_USER=$(id -u):$(id -g)
#   docker compose up --detach --scale worker=8
#   docker compose run --rm pipeline nightly nightly.yaml --scheduler tls://scheduler:8786
x-container: &container
  image: pipeline
  user: ${LAB_USER:?set LAB_USER to the UID:GID that owns the lab and the certificates}
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  scheduler:
    <<: *container
    build:
      context: ../..
      dockerfile: deploy/container/Dockerfile
    entrypoint: [dask]
    # Docker cannot tell the host's users apart, so the dashboard stays within its container.
    # DASHBOARD=0.0.0.0 opens it to all of them, at http://127.0.0.1:8787.
    command:
      [scheduler, --protocol, tls, --port, "8786",
       --dashboard-address, "${DASHBOARD:-127.0.0.1}:8787"]
    restart: unless-stopped
    mem_limit: 2g
    ports: ["127.0.0.1:8787:8787"]
    volumes:
      - ${TLS:?set TLS to the folder that certificates.sh made}/scheduler:/etc/pipeline/tls:ro

  worker:
    <<: *container
    entrypoint: [dask]
    command:
      [worker, "tls://scheduler:8786", --nthreads, "1", --memory-limit, 4GiB,
       --no-dashboard, --dashboard-address, "127.0.0.1:0"]
    restart: unless-stopped
    mem_limit: 4608m              # with room for the nanny, which replaces a worker at 4 GiB
    depends_on: [scheduler]
    volumes:
      - ${TLS}/worker:/etc/pipeline/tls:ro
      - ${LAB:?set LAB to the folder with the workspace, the panel and the plates}:/lab

  pipeline:
    <<: *container
    profiles: [commands]          # `up` leaves it out; `run` starts it
    mem_limit: 8g
    environment:
      DASK_DISTRIBUTED__DASHBOARD__LINK: http://127.0.0.1:8787/status
    volumes:
      - ${TLS}/client:/etc/pipeline/tls:ro
      - ${LAB}:/lab
