package api

import "net/http"

// ServeMetrics adds /metrics to an attached server.
func (s *Server) ServeMetrics(h http.Handler) { s.routes.Load().Handle("GET /metrics", h) }
