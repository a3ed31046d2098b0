//! What may be repeated of a cluster's refusal to create a pod.

/// How Kubernetes' own admission plugins begin. They name fields, amounts and objects, and no content.
const OWN_OPENINGS: [&str; 10] = [
    "violates PodSecurity",
    "exceeded quota",
    "failed quota",
    "error looking up service account",
    "no PriorityClass with name",
    "pod rejected: RuntimeClass",
    "maximum ",
    "minimum ",
    "[maximum ",
    "[minimum ",
];
const WITHHELD: &str = "the message may quote a Secret, so it stays in the cluster's Events";

/// `message` is that of a `FailedCreate` condition or Event. The result names no pod, and no amount
/// that changes as others come and go.
pub(super) fn gist(message: &str) -> String {
    // These come first, since their authors' words could pass for Kubernetes' own.
    let named = |opening: &str, quote: char| {
        let (before, rest) = message.split_once(opening)?;
        Some((before.len(), rest.split_once(quote)?.0))
    };
    let authors = [
        (named("admission webhook \"", '"'), "the webhook", "denies it"),
        (named("failed calling webhook \"", '"'), "the webhook", "cannot be called"),
        (named("ValidatingAdmissionPolicy '", '\''), "the ValidatingAdmissionPolicy", "denies it"),
    ];
    let found = authors.into_iter().filter_map(|(name, what, does)| Some((name?, what, does)));
    let why = match found.min() {
        Some(((_, name), what, does)) => format!("{what} {name} {does}; {WITHHELD}"),
        None => own_words(message).unwrap_or(WITHHELD).to_owned(),
    };
    format!("the cluster refuses to create a pod: {why}")
}

fn own_words(message: &str) -> Option<&str> {
    let (subject, words) = message.split_once(" is forbidden: ")?;
    let is_own =
        !subject.contains(" is invalid") && OWN_OPENINGS.iter().any(|it| words.starts_with(it));
    is_own.then(|| words.split_once(", used: ").map_or(words, |(lasting, _)| lasting))
}
