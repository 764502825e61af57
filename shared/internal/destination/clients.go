package destination

import (
	"context"
	"net/netip"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/targetsync/targetsync/shared/internal/access"
)

// GroupAPI is the part of ELBv2 in use.
type GroupAPI interface {
	DescribeTargetGroups(context.Context, *elbv2.DescribeTargetGroupsInput, ...func(*elbv2.Options)) (*elbv2.DescribeTargetGroupsOutput, error)
	DescribeTargetHealth(context.Context, *elbv2.DescribeTargetHealthInput, ...func(*elbv2.Options)) (*elbv2.DescribeTargetHealthOutput, error)
	RegisterTargets(context.Context, *elbv2.RegisterTargetsInput, ...func(*elbv2.Options)) (*elbv2.RegisterTargetsOutput, error)
	DeregisterTargets(context.Context, *elbv2.DeregisterTargetsInput, ...func(*elbv2.Options)) (*elbv2.DeregisterTargetsOutput, error)
}

// ClassicAPI is the part of the Classic ELB API in use.
type ClassicAPI interface {
	DescribeLoadBalancers(context.Context, *elb.DescribeLoadBalancersInput, ...func(*elb.Options)) (*elb.DescribeLoadBalancersOutput, error)
	DescribeInstanceHealth(context.Context, *elb.DescribeInstanceHealthInput, ...func(*elb.Options)) (*elb.DescribeInstanceHealthOutput, error)
	RegisterInstancesWithLoadBalancer(context.Context, *elb.RegisterInstancesWithLoadBalancerInput, ...func(*elb.Options)) (*elb.RegisterInstancesWithLoadBalancerOutput, error)
	DeregisterInstancesFromLoadBalancer(context.Context, *elb.DeregisterInstancesFromLoadBalancerInput, ...func(*elb.Options)) (*elb.DeregisterInstancesFromLoadBalancerOutput, error)
}

// IdentityAPI is the part of STS in use.
type IdentityAPI interface {
	GetCallerIdentity(context.Context, *sts.GetCallerIdentityInput, ...func(*sts.Options)) (*sts.GetCallerIdentityOutput, error)
}

// SubnetAPI is ec2:DescribeSubnets, reduced to the address ranges of a VPC's subnets.
type SubnetAPI interface {
	SubnetRanges(ctx context.Context, vpc string) ([]netip.Prefix, error)
}

// Clients are the APIs of one account and Region.
type Clients struct {
	Region   string
	Groups   GroupAPI
	Classic  ClassicAPI
	Identity IdentityAPI
	Subnets  SubnetAPI
}

// NewDirectory returns a Directory that calls AWS through pool. Keep it for the life of the
// process: it holds the caches.
func NewDirectory(pool *access.Pool, now func() time.Time) Directory {
	return NewDirectoryWith(func(a access.Access) Clients {
		return access.Shared(pool, a, func() Clients {
			cfg := pool.Config(a)
			return Clients{
				Region:   cfg.Region,
				Groups:   elbv2.NewFromConfig(cfg),
				Classic:  elb.NewFromConfig(cfg),
				Identity: sts.NewFromConfig(cfg),
				Subnets:  ec2Subnets{ec2.NewFromConfig(cfg).DescribeSubnets},
			}
		})
	}, now)
}

// ec2Subnets holds a method, not the client, so that the linker can drop the rest of EC2.
type ec2Subnets struct {
	describe func(context.Context, *ec2.DescribeSubnetsInput, ...func(*ec2.Options)) (*ec2.DescribeSubnetsOutput, error)
}

func (e ec2Subnets) SubnetRanges(ctx context.Context, vpc string) ([]netip.Prefix, error) {
	var ranges []netip.Prefix
	in := ec2.DescribeSubnetsInput{Filters: []ec2types.Filter{{Name: new("vpc-id"), Values: []string{vpc}}}}
	for {
		page, err := e.describe(ctx, &in)
		if err != nil {
			return nil, err
		}
		for _, subnet := range page.Subnets {
			ranges = append(ranges, rangesOf(subnet)...)
		}
		if aws.ToString(page.NextToken) == "" {
			return ranges, nil
		}
		in.NextToken = page.NextToken
	}
}

func rangesOf(subnet ec2types.Subnet) []netip.Prefix {
	var ranges []netip.Prefix
	add := func(block *string) {
		// An IPv6-only subnet has no IPv4 block.
		if prefix, err := netip.ParsePrefix(aws.ToString(block)); err == nil {
			ranges = append(ranges, prefix)
		}
	}
	add(subnet.CidrBlock)
	for _, block := range subnet.Ipv6CidrBlockAssociationSet {
		if state := block.Ipv6CidrBlockState; state == nil || state.State == ec2types.SubnetCidrBlockStateCodeAssociated {
			add(block.Ipv6CidrBlock)
		}
	}
	return ranges
}
