# From the project's root, with BASE set to Microsoft's windows-host-process-containers-base-image:
#   docker buildx build --platform windows/amd64 --build-arg BASE=... -f deploy/windows/Dockerfile -t NAME --push .
ARG BASE

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY . .
ARG VERSION
RUN CGO_ENABLED=0 GOOS=windows GOARCH=amd64 go build -trimpath \
    -ldflags "-s -w -X github.com/localpath-csi/localpath/pkg/cli.version=$VERSION" -o /localpath.exe ./cmd/localpath

FROM $BASE
COPY --from=build /localpath.exe /localpath.exe
