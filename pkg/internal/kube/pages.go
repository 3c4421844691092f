package kube

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

const pageSize = 500

// EachPage reads a long list from the server without holding all of it. A cache has no pages.
func EachPage[L any, P interface {
	*L
	client.ObjectList
}](ctx context.Context, server client.Reader, visit func(page P), options ...client.ListOption) error {
	for token := ""; ; {
		page := P(new(L))
		if err := server.List(ctx, page, append(options, client.Limit(pageSize), client.Continue(token))...); err != nil {
			return err
		}
		visit(page)
		token = page.GetContinue()
		if token == "" {
			return nil
		}
	}
}
