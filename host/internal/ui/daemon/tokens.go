package daemon

import (
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/wasmark/wasmark/host/internal/settings"
)

// rereadTokensOnHangup reads the api-tokens file again at each SIGHUP, until stop is called.
func (d *Daemon) rereadTokensOnHangup(api settings.API) (stop func()) {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	go func() {
		for range hangups {
			if err := d.Server.ReadTokens(api); err != nil {
				d.log.Error("the tokens stay as they were", "cause", err)
			} else {
				d.log.Info("tokens read again", "file", api.TokensFile)
			}
		}
	}()
	return sync.OnceFunc(func() {
		signal.Stop(hangups)
		close(hangups)
	})
}
