package infra

import (
	"strconv"

	"github.com/aws/aws-cdk-go/awscdk/v2/awseks"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/constructs-go/constructs/v10"
	"github.com/aws/jsii-runtime-go"
)

// kubernetesGroup is the group that the example RBAC binds.
const kubernetesGroup = "targetsync"

// grantClusters gives role an access entry in each cluster, and returns the entries.
func grantClusters(scope constructs.Construct, clusters []string, role awsiam.IRole) []constructs.IDependable {
	var entries []constructs.IDependable
	for i, cluster := range clusters {
		// IDs follow the names, so that reordering the list replaces nothing. A token has no name yet.
		id := "Cluster-" + cluster
		if isToken(cluster) {
			id = "Cluster" + strconv.Itoa(i)
		}
		entries = append(entries, awseks.NewCfnAccessEntry(scope, &id, &awseks.CfnAccessEntryProps{
			ClusterName:      &cluster,
			PrincipalArn:     role.RoleArn(),
			KubernetesGroups: jsii.Strings(kubernetesGroup),
			Type:             jsii.String("STANDARD"),
		}))
	}
	return entries
}
