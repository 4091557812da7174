package harness

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net"
	"time"
)

// SelfSigned returns the paths of a certificate for 127.0.0.1, and of its key.
func SelfSigned(t T) (cert, key string) {
	public, private, err := ed25519.GenerateKey(nil)
	Must(t, "make a key", err)
	template := &x509.Certificate{NotAfter: time.Now().Add(24 * time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	Must(t, "make a certificate", err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	Must(t, "write the key", err)
	file := func(kind string, der []byte) string {
		return File(t, "tls.pem", string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	return file("CERTIFICATE", certDER), file("PRIVATE KEY", keyDER)
}
