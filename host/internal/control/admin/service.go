// Package admin carries out what operators ask for: apply, compare, rollback, pause, resume, redrive and delete.
//
// Each operation checks the request and changes the stored definition. Whichever host holds the pipeline then acts on
// that change, so any host can serve any request.
package admin

import (
	"github.com/wasmark/wasmark/host/internal/control/cluster"
)

// Service performs the operations through one host.
type Service struct{ host *cluster.Host }

// New returns the Service of a host.
func New(host *cluster.Host) *Service { return &Service{host: host} }
