# One image holds the CLI, the four pools, and the nats-server that go.mod pins.
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags='-s -w' -o /out/ ./cmd/... ./deploy/cluster github.com/nats-io/nats-server/v2 \
    && mkdir /data

FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /out/ /usr/local/bin/
# A new volume takes its owner from this folder.
COPY --from=build --chown=nonroot:nonroot /data /data
WORKDIR /data
CMD ["countersign", "serve"]
