package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
)

// Choice is some volumes that have no claim, as a user names them.
type Choice struct {
	// Names are those of volumes or of their former claims. A claim's is in Namespace, unless it is NAMESPACE/NAME.
	Names     []string
	Namespace string
}

// ClaimKey reads NAMESPACE/NAME, or NAME in a namespace.
func ClaimKey(namespace, text string) client.ObjectKey {
	if own, name, qualified := strings.Cut(text, "/"); qualified {
		return client.ObjectKey{Namespace: own, Name: name}
	}
	return client.ObjectKey{Namespace: namespace, Name: text}
}

// Has reports whether a volume or its claim is named.
func (c Choice) Has(v inventory.Volume) bool {
	return slices.ContainsFunc(c.Names, func(name string) bool {
		return v.Name == name || ClaimKey(c.Namespace, name) == client.ObjectKey{Namespace: v.Namespace, Name: v.Claim}
	})
}

// Choose returns the one volume of each name, among those in some states. With no names it returns all of those.
func (a Admin) Choose(ctx context.Context, choice Choice, states ...string) (chosen []inventory.Volume, err error) {
	cluster, err := a.ReadData(ctx)
	if err != nil {
		return nil, err
	}
	volumes := slices.DeleteFunc(cluster.Volumes(), func(v inventory.Volume) bool { return !slices.Contains(states, v.State) })
	if len(choice.Names) == 0 {
		return volumes, nil
	}

	for _, name := range choice.Names {
		one := Choice{Names: []string{name}, Namespace: choice.Namespace}
		matching := slices.DeleteFunc(slices.Clone(volumes), func(v inventory.Volume) bool { return !one.Has(v) })
		if len(matching) != 1 {
			return nil, NotOneError(choice.Namespace, name, states[0], len(matching))
		}
		chosen = append(chosen, matching[0])
	}
	return chosen, nil
}

// NotOneError is for a name that fits no volume in a state, or several.
func NotOneError(namespace, name, state string, count int) error {
	key := ClaimKey(namespace, name)
	if count == 0 {
		return fmt.Errorf("no volume that is %s has the name %q or the claim %s: see its state in localpath ls -o wide", state, name, key)
	}
	return fmt.Errorf("%d volumes that are %s have the name %q or the claim %s: choose one by name from localpath ls -o wide", count, state, name, key)
}

// Import gives PVs and claims to volumes that no PV owns. Claim, unless "", is another claim for the one volume.
func (a Admin) Import(ctx context.Context, choice Choice, claim string) error {
	return a.recoverAll(ctx, choice, claim, inventory.Unowned)
}

// Undelete is Import for volumes in the trash. One that an interrupted run has taken out of there is Unowned.
func (a Admin) Undelete(ctx context.Context, choice Choice, claim string) error {
	return a.recoverAll(ctx, choice, claim, inventory.Trashed, inventory.Unowned)
}

func (a Admin) recoverAll(ctx context.Context, choice Choice, claim string, states ...string) error {
	volumes, err := a.Choose(ctx, choice, states...)
	switch {
	case err != nil:
		return err
	case claim != "" && len(volumes) != 1:
		return errors.New("--claim needs exactly one volume")
	case len(volumes) == 0:
		a.Say("Every volume has a PV.")
	}

	for _, v := range volumes {
		key := client.ObjectKey{Namespace: v.Namespace, Name: v.Claim}
		if claim != "" {
			key = ClaimKey(choice.Namespace, claim)
		}
		if a.Tenant != nil && key.Namespace != a.Tenant.Namespace {
			return fmt.Errorf("claim %s is outside namespace %s: ask the cluster's admin for that", key, a.Tenant.Namespace)
		}
		if failure := a.Recover(ctx, v, key); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", v.Name, failure))
		}
	}
	return err
}
