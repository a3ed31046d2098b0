//! Generates the definitions, and checks that the stored ones are current.

use std::{any::TypeId, env, fs};

use k8s_openapi::{
    ClusterResourceScope, Resource,
    apiextensions_apiserver::pkg::apis::apiextensions::v1::{
        CustomResourceColumnDefinition as Column, CustomResourceDefinition,
        CustomResourceDefinitionNames, CustomResourceDefinitionSpec,
        CustomResourceDefinitionVersion, CustomResourceSubresourceStatus,
        CustomResourceSubresources, CustomResourceValidation,
    },
};
use kube::core::ObjectMeta;
use schemars::JsonSchema;

use super::schema;
use crate::{
    autoscaling::{CronFederatedHPA, FederatedHPA},
    capacity::ClusterCapacity,
    cluster::Cluster,
    config::{ResourceInterpreterCustomization, ResourceInterpreterWebhookConfiguration},
    endpoints::EndpointReport,
    leftover::Leftover,
    multicluster::{ServiceExport, ServiceImport},
    networking::{MultiClusterIngress, MultiClusterService},
    policy::{
        ClusterOverridePolicy, ClusterPropagationPolicy, ClusterTaintPolicy,
        FederatedResourceQuota, OverridePolicy, PropagationPolicy,
    },
    rebalancer::WorkloadRebalancer,
    remedy::Remedy,
    rollout::{RolloutPolicy, StagedRollout},
    search::ResourceRegistry,
    view::FleetView,
    work::{ClusterResourceBinding, ResourceBinding, Work},
};

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/crd/crds.json");

#[test]
fn the_stored_definitions_are_current() {
    if env::var_os("UPDATE_REFERENCE").is_some() {
        fs::write(FILE, serde_json::to_string_pretty(&generate()).unwrap() + "\n").unwrap();
    } else {
        assert!(crate::crds() == generate(), "crds.json is stale; run hack/update-reference");
    }
}

fn generate() -> Vec<CustomResourceDefinition> {
    let cluster_columns = [
        column("Version", ".status.kubernetesVersion"),
        column("Mode", ".spec.syncMode"),
        condition("Ready", "Ready"),
        age("Age"),
        wide(column("Zones", ".spec.zones")),
        wide(column("Region", ".spec.region")),
        wide(column("Provider", ".spec.provider")),
        wide(column("API-Endpoint", ".spec.apiEndpoint")),
        wide(column("Proxy-URL", ".spec.proxyURL")),
    ];
    let policy_columns = [
        column("CONFLICT-RESOLUTION", ".spec.conflictResolution"),
        column("PRIORITY", ".spec.priority"),
        age("AGE"),
    ];
    let binding_columns = [
        condition("SCHEDULED", "Scheduled"),
        condition("FULLYAPPLIED", "FullyApplied"),
        age("AGE"),
    ];
    let work_columns = [
        column("WORKLOAD-KIND", ".spec.workload.manifests[*].kind"),
        condition("APPLIED", "Applied"),
        age("AGE"),
    ];
    let quota_columns =
        [column("OVERALL", ".status.overall"), column("OVERALL_USED", ".status.overallUsed")];
    let target_kind = column("REFERENCE-KIND", ".spec.scaleTargetRef.kind");
    let target_name = column("REFERENCE-NAME", ".spec.scaleTargetRef.name");
    let cron_columns = [target_kind.clone(), target_name.clone(), age("AGE")];
    let hpa_columns = [
        target_kind,
        target_name,
        count("MINPODS", ".spec.minReplicas"),
        count("MAXPODS", ".spec.maxReplicas"),
        count("REPLICAS", ".status.currentReplicas"),
        age("AGE"),
    ];
    let customization_columns = [
        column("TARGET-API-VERSION", ".spec.target.apiVersion"),
        column("TARGET-KIND", ".spec.target.kind"),
        age("AGE"),
    ];
    let rollout_columns = [
        column("PHASE", ".status.phase"),
        count("REVISION", ".status.revision"),
        count("STABLE", ".status.stableRevision"),
        column("STAGE", ".status.stage"),
        age("AGE"),
        wide(column("MESSAGE", ".status.message")),
    ];
    let import_columns = [column("Type", ".spec.type"), column("IP", ".spec.ips"), age("Age")];
    let leftover_columns = [
        column("KIND", ".spec.object.kind"),
        column("OBJECT-NAMESPACE", ".spec.object.namespace"),
        column("OBJECT", ".spec.object.name"),
        column("CAUSE", ".spec.cause"),
        age("AGE"),
    ];
    let category = &["karmada-io"];
    vec![
        define::<Cluster>(&[], &[], &cluster_columns),
        define::<PropagationPolicy>(&["pp"], category, &policy_columns),
        define::<ClusterPropagationPolicy>(&["cpp"], category, &policy_columns),
        define::<ResourceBinding>(&["rb"], category, &binding_columns),
        define::<ClusterResourceBinding>(&["crb"], category, &binding_columns),
        define::<Work>(&["wk"], category, &work_columns),
        define::<OverridePolicy>(&["op"], category, &[]),
        define::<ClusterOverridePolicy>(&["cop"], category, &[]),
        define::<ClusterTaintPolicy>(&[], &[], &[]),
        define::<FederatedResourceQuota>(&[], category, &quota_columns),
        define::<FederatedHPA>(&["fhpa"], category, &hpa_columns),
        define::<CronFederatedHPA>(&["cronfhpa"], category, &cron_columns),
        define::<MultiClusterIngress>(&["mci"], category, &[]),
        define::<MultiClusterService>(&["mcs"], category, &[]),
        define::<ServiceExport>(&["svcex"], &[], &[age("Age")]),
        define::<ServiceImport>(&["svcim"], &[], &import_columns),
        define::<EndpointReport>(&[], &[], &[]),
        define::<ResourceInterpreterCustomization>(&["ric"], category, &customization_columns),
        define::<ResourceInterpreterWebhookConfiguration>(&[], category, &[]),
        define::<WorkloadRebalancer>(&[], &[], &[]),
        define::<Remedy>(&[], category, &[]),
        define::<ResourceRegistry>(&[], &[], &[]),
        define::<ClusterCapacity>(&[], &[], &[]),
        define::<RolloutPolicy>(
            &[],
            &[],
            &[column("UNIT", ".spec.unit"), column("ON-FAILURE", ".spec.onFailure"), age("AGE")],
        ),
        define::<StagedRollout>(&[], &[], &rollout_columns),
        define::<Leftover>(&[], &[], &leftover_columns),
        define::<FleetView>(&[], &[], &[]),
    ]
}

fn define<K: Resource<Scope: 'static> + JsonSchema>(
    short_names: &[&str],
    categories: &[&str],
    columns: &[Column],
) -> CustomResourceDefinition {
    let list = |words: &[&str]| {
        (!words.is_empty()).then(|| words.iter().map(|&word| word.to_owned()).collect())
    };
    let is_cluster_scoped = TypeId::of::<K::Scope>() == TypeId::of::<ClusterResourceScope>();
    CustomResourceDefinition {
        metadata: ObjectMeta {
            name: Some(format!("{}.{}", K::URL_PATH_SEGMENT, K::GROUP)),
            ..ObjectMeta::default()
        },
        spec: CustomResourceDefinitionSpec {
            group: K::GROUP.to_owned(),
            names: CustomResourceDefinitionNames {
                categories: list(categories),
                kind: K::KIND.to_owned(),
                list_kind: Some(format!("{}List", K::KIND)),
                plural: K::URL_PATH_SEGMENT.to_owned(),
                short_names: list(short_names),
                singular: Some(K::KIND.to_lowercase()),
            },
            scope: if is_cluster_scoped { "Cluster" } else { "Namespaced" }.to_owned(),
            versions: vec![version::<K>(columns)],
            ..CustomResourceDefinitionSpec::default()
        },
        status: None,
    }
}

fn version<K: Resource + JsonSchema>(columns: &[Column]) -> CustomResourceDefinitionVersion {
    let schema = schema::structural::<K>();
    let has_status = schema["properties"].get("status").is_some();
    CustomResourceDefinitionVersion {
        name: K::VERSION.to_owned(),
        served: true,
        storage: true,
        additional_printer_columns: (!columns.is_empty()).then(|| columns.to_vec()),
        subresources: has_status.then(|| CustomResourceSubresources {
            status: Some(CustomResourceSubresourceStatus(serde_json::json!({}))),
            scale: None,
        }),
        schema: Some(CustomResourceValidation {
            // This depends on the types alone, and the facts test fails for a kind with no schema.
            open_api_v3_schema: serde_json::from_value(schema).ok(),
        }),
        ..CustomResourceDefinitionVersion::default()
    }
}

fn column(name: &str, json_path: &str) -> Column {
    Column {
        name: name.to_owned(),
        json_path: json_path.to_owned(),
        type_: "string".to_owned(),
        ..Column::default()
    }
}

fn condition(name: &str, condition_type: &str) -> Column {
    column(name, &format!(r#".status.conditions[?(@.type=="{condition_type}")].status"#))
}

fn count(name: &str, json_path: &str) -> Column {
    Column { type_: "integer".to_owned(), ..column(name, json_path) }
}

fn age(name: &str) -> Column {
    Column { type_: "date".to_owned(), ..column(name, ".metadata.creationTimestamp") }
}

/// Shows a column only under `-o wide`.
fn wide(column: Column) -> Column {
    Column { priority: Some(1), ..column }
}
