use k8s_openapi::api::core::v1::{NodeSelectorRequirement, Pod};
use lifted::field::Path;
use lifted::quantity::{ParseError, Quantity, parse_list};
use lifted::request::RequestInfo;
use lifted::selectors::NodeRequirements;
use lifted::{pods, taints};
use serde_json::{from_value, json};

fn quantity(text: &str) -> Quantity {
    text.parse().unwrap()
}

#[test]
fn quantities_match() {
    flotilla_vectors::compare("quantity.jsonl", |case| {
        let mut expected = case.expected.clone();
        // Go echoes some inputs instead of writing the canonical form.
        expected.as_object_mut().unwrap().remove("string");
        let Ok(parsed) = case.input::<String>("text").parse::<Quantity>() else {
            return (json!({"error": true}), expected);
        };
        let fits = |unit: fn(i64) -> Quantity| (unit(i64::MIN)..=unit(i64::MAX)).contains(&parsed);
        let actual = json!({
            "canonical": parsed.to_string(),
            "format": format!("{:?}", parsed.format()),
            "value": fits(Quantity::from).then(|| parsed.value()),
            "milliValue": fits(Quantity::from_milli).then(|| parsed.milli_value()),
        });
        (actual, expected)
    });
}

#[test]
fn suspect_negative_quantities_round_away_from_zero() {
    let values = |text| (quantity(text).value(), quantity(text).milli_value());
    assert_eq!(values("-0.1n"), (-1, -1));
    assert_eq!(values("-9.0000000001"), (-10, -9001));
    assert_eq!(values("-9223372036854775807"), (-i64::MAX, i64::MIN));
}

#[test]
fn suspect_quantities_beyond_the_last_suffix_keep_their_value() {
    assert_eq!(quantity("1000E").to_string(), "1e21");
}

#[test]
fn suspect_quantities_without_digits_are_refused() {
    for text in ["+", ".", "m", "Ki", "e3"] {
        let refusal = ParseError::NoNumber(text.to_owned());
        assert_eq!(text.parse::<Quantity>(), Err(refusal));
    }
}

#[test]
fn pod_requests_match() {
    flotilla_vectors::compare("pod_requests.jsonl", |case| {
        let spec = case.input::<Pod>("pod").spec.unwrap_or_default();
        let expected = |side: &str| {
            let list: std::collections::BTreeMap<_, _> =
                from_value(case.expected[side].clone()).unwrap();
            parse_list(&list)
        };
        ((pods::requests(&spec), pods::limits(&spec)), (expected("requests"), expected("limits")))
    });
}

#[test]
fn node_selectors_match() {
    flotilla_vectors::check("node_selector.jsonl", |case| {
        let requirements: Vec<NodeSelectorRequirement> = case.input("requirements");
        match NodeRequirements::parse(&requirements, &Path::default()) {
            Ok(parsed) => json!({"matches": parsed.matches(&case.input("labels"))}),
            Err(_) => json!({"error": true}),
        }
    });
}

#[test]
fn taint_arguments_match() {
    flotilla_vectors::check("taints.jsonl", |case| {
        let Ok(edits) = taints::parse(case.input::<Vec<String>>("specs")) else {
            return json!({"error": true});
        };
        let remove: Vec<_> = (edits.remove.into_iter())
            .map(
                |removal| json!({"key": removal.key, "effect": removal.effect.unwrap_or_default()}),
            )
            .collect();
        json!({"add": edits.add, "remove": remove})
    });
}

#[test]
fn requests_match() {
    flotilla_vectors::check("request_info.jsonl", |case| {
        let (method, url): (String, String) = (case.input("method"), case.input("url"));
        let request = RequestInfo::parse(&method, &url).unwrap();
        let target = request.target.clone().unwrap_or_default();
        json!({
            "isResourceRequest": request.target.is_some(),
            "verb": request.verb,
            "apiPrefix": request.api_prefix.unwrap_or_default(),
            "apiGroup": target.api_group,
            "apiVersion": target.api_version,
            "namespace": target.namespace.unwrap_or_default(),
            "resource": target.resource,
            "subresource": target.subresource.unwrap_or_default(),
            "name": target.name.unwrap_or_default(),
            "parts": target.parts,
        })
    });
}
