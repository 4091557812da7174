package limit

const (
	// RequestBytes bounds the body of an API request, which is read whole. It
	// holds the largest plugin in base64, with its pipeline.
	RequestBytes = 48 << 20

	// RequestHeaderBytes bounds the headers of an API request, which are read before its token is checked.
	RequestHeaderBytes = 32 << 10

	// PublishMessages bounds the messages of one request, which are all in flight at once.
	PublishMessages = 1000

	// Tails bounds the tails that one host serves at once. Each holds a consumer,
	// and a stream allows 1,000 of those by default, which pipelines need too.
	Tails = 100

	// Revisions is how many of a pipeline's earlier revisions are kept to roll back to.
	Revisions = 10

	// PluginNameBytes bounds a plugin's name and its version, which become part of a subject.
	PluginNameBytes = 64

	// MinTokenBytes is the shortest API token. Nothing slows down someone who guesses.
	MinTokenBytes = 16
)
