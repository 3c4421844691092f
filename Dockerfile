# docker buildx build --platform linux/amd64,linux/arm64 -t NAME .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY cmd cmd
COPY pkg pkg
ARG TARGETARCH
ARG VERSION
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath \
    -ldflags "-s -w -X github.com/localpath-csi/localpath/pkg/cli.version=$VERSION" -o /localpath ./cmd/localpath

FROM --platform=$BUILDPLATFORM golang:1.26 AS restic
COPY deploy/image/restic-version /
ARG TARGETARCH
RUN module=github.com/restic/restic version=v$(cat /restic-version) && \
    CGO_ENABLED=0 GOARCH=$TARGETARCH go install -trimpath -ldflags "-s -w" $module/cmd/restic@$version && \
    install -D "$(find /go/bin -type f -name restic)" /restic/bin/restic && cp /go/pkg/mod/$module@$version/LICENSE /restic/

FROM debian:bookworm-slim AS tools
COPY --from=restic /restic /restic
COPY deploy/image /image
RUN apt-get update && apt-get install -y --no-install-recommends $(/image/rootfs.sh packages) && /image/rootfs.sh fill /rootfs /restic

FROM scratch
COPY --from=tools /rootfs /
COPY --from=build /localpath /usr/bin/localpath
ENV PATH=/usr/bin:/bin
ENTRYPOINT ["localpath"]
