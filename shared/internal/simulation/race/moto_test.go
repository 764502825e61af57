//go:build integration && race

package race

import (
	"testing"

	"github.com/targetsync/targetsync/internal/table"
	"github.com/targetsync/targetsync/internal/testenv"
)

func TestWritersOnDynamoDB(t *testing.T) {
	items := table.NewDynamo(testenv.StartMoto(t).Serialised(t).Config(), "state")
	if _, err := items.Create(t.Context()); err != nil {
		t.Fatal(err)
	}
	contend(t, items, 2)
}
