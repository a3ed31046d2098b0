use flotilla_vectors::Case;

use super::*;

const FILE: &str = "overrides.jsonl";

fn run_case(case: &Case) -> Result<(Value, Applied), Error> {
    run(&case.input["object"], &case.input::<Vec<_>>("policies"), &case.input("cluster"))
}

#[test]
fn results_are_as_recorded() {
    flotilla_vectors::check(FILE, |case| {
        let Ok((mut object, applied)) = run_case(case) else {
            return json!({"error": true});
        };
        let names = |rules: &[AppliedRule]| rules.iter().map(|it| &*it.policy).collect::<Value>();
        let mut result = json!({
            "appliedClusterPolicies": names(&applied.cluster_wide),
            "appliedPolicies": names(&applied.namespaced),
        });
        // An embedded document is compared by content, since its layout is the printer's choice.
        for (path, _) in case.expected["embedded"].as_object().into_iter().flatten() {
            let text = object.pointer_mut(path).unwrap();
            result["embedded"][path] = match path.rsplit('.').next() {
                Some("json") => serde_json::from_str(text.as_str().unwrap()).unwrap(),
                _ => flotilla_manifests::embedded::parse(text.as_str().unwrap()).unwrap(),
            };
            *text = case.expected["object"].pointer(path).unwrap().clone();
        }
        result["object"] = object;
        result
    });
}

#[test]
fn suspect_cases_get_the_right_answer() {
    let answers: Vec<_> = (flotilla_vectors::load(FILE).iter().filter(|case| case.is_suspect()))
        .map(|case| match run_case(case) {
            Ok((mut object, _)) => Ok(object["spec"]["containers"][0]["image"].take()),
            Err(error) => Err(error.problem),
        })
        .collect();
    let pinned = format!("mirror.io/a/b:v1@sha256:{}", "0123abcd".repeat(8));
    let spoilt = |part| Err(Problem::SpoiltImage(part));
    assert_eq!(
        answers,
        [Ok(pinned.into()), spoilt("repository"), spoilt("tag or digest"), spoilt("tag or digest")]
    );
}
