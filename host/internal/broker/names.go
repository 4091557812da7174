package broker

import "context"

// StreamsOn names the streams that take any of the subjects that match a filter.
func (c *Conn) StreamsOn(ctx context.Context, filter string) ([]string, error) {
	var reply struct {
		Streams []string `json:"streams"`
	}
	err := c.request(ctx, "STREAM.NAMES", map[string]string{"subject": filter}, &reply)
	return reply.Streams, err
}
