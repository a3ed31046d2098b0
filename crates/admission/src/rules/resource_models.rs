//! A cluster's grades of node, which must divide each resource's whole span between them.

use flotilla_api::cluster::{ResourceModel, ResourceModelRange};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as ApiQuantity;
use lifted::{
    field::{Error, ErrorList, Path},
    quantity::Quantity,
};

use super::spec_path;

/// Sorts the grades, and stretches the outer two to zero and to the largest quantity.
pub(super) fn default(models: &mut [ResourceModel]) {
    models.sort_by_key(|model| model.grade);
    for range in models.iter_mut().take(1).flat_map(|first| &mut first.ranges) {
        set(&mut range.min, 0);
    }
    for range in models.last_mut().into_iter().flat_map(|last| &mut last.ranges) {
        set(&mut range.max, i64::MAX);
    }
}

fn set(bound: &mut ApiQuantity, value: i64) {
    if Quantity::try_from(&*bound).ok() != Some(value.into()) {
        *bound = ApiQuantity(value.to_string());
    }
}

pub(super) fn validate(models: &[ResourceModel]) -> ErrorList {
    let mut faults = ErrorList::new();
    let mut below: Option<&ResourceModel> = None;
    for (index, model) in models.iter().enumerate() {
        let path = spec_path("resourceModels").index(index);
        if below.is_some_and(|below| below.grade == model.grade) {
            faults.push(Error::duplicate(path.child("grade"), model.grade));
        }
        let path = path.child("ranges");
        if let Some(other) = below.take_if(|below| resources(below) != resources(model)) {
            let detail = format!("must cover the resources of grade {}, in order", other.grade);
            faults.push(Error::invalid(path.clone(), resources(model), detail));
        }
        for (index, range) in model.ranges.iter().enumerate() {
            let below = below.and_then(|below| below.ranges.get(index));
            faults.extend(range_faults(range, below, &path.index(index)));
        }
        below = Some(model);
    }
    faults
}

fn resources(model: &ResourceModel) -> Vec<&str> {
    model.ranges.iter().map(|range| &*range.name).collect()
}

fn range_faults(
    range: &ResourceModelRange,
    below: Option<&ResourceModelRange>,
    path: &Path,
) -> ErrorList {
    let parse = |field, bound: &ApiQuantity| {
        Quantity::try_from(bound)
            .map_err(|error| Error::invalid(path.child(field), &bound.0, error))
    };
    let (min, max) = match (parse("min", &range.min), parse("max", &range.max)) {
        (Ok(min), Ok(max)) => (min, max),
        (min, max) => return min.err().into_iter().chain(max.err()).collect(),
    };
    let mut faults = ErrorList::new();
    if max <= min {
        let detail = format!("must be greater than min, which is {min}");
        faults.push(Error::invalid(path.child("max"), &range.max.0, detail));
    }
    if let Some(Ok(edge)) = below.map(|below| Quantity::try_from(&below.max))
        && edge != min
    {
        let detail = format!("must be {edge}, where the grade below ends");
        faults.push(Error::invalid(path.child("min"), &range.min.0, detail));
    }
    faults
}
