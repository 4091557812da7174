# From the top of the repository:
#
#   docker build -f configs/deploy/Dockerfile -t wasmark .

FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /out/wasmark ./cmd/wasmark && mkdir -p /out/home /out/tmp

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/wasmark /usr/local/bin/wasmark
COPY --from=build --chown=65532:65532 /out/home /var/lib/wasmark
COPY --from=build --chown=65532:65532 /out/tmp /tmp
USER 65532:65532
# The cache, the state on disk, and any embedded broker's data are under this folder.
WORKDIR /var/lib/wasmark
# Listening on all addresses needs a token: set WASMARK_API_ADMIN_TOKEN.
ENV HOME=/var/lib/wasmark PATH=/usr/local/bin WASMARK_LISTEN=:8470 WASMARK_LOG_FORMAT=json
EXPOSE 8470
ENTRYPOINT ["wasmark"]
CMD ["serve"]
