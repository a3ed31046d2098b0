//! The list of kinds, and a page of fields for each.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

use super::{Pages, code_list, table};

const INTRODUCTION: &str = "\
# API reference

These are the kinds that `flotilla init` installs. `kubectl explain KIND` shows the same fields.
A field with no description belongs to one of Kubernetes' own types, and means what it does there.
[Admission](../admission.md) sets further defaults and refuses more than the schemas do.
";

/// The bounds that a schema may set, and what the page calls them.
const BOUNDS: [(&str, &str); 9] = [
    ("default", "default"),
    ("minimum", "at least"),
    ("maximum", "at most"),
    ("minItems", "fewest items"),
    ("maxItems", "most items"),
    ("minProperties", "fewest entries"),
    ("maxProperties", "most entries"),
    ("minLength", "shortest"),
    ("maxLength", "longest"),
];

pub(super) fn pages(definitions: &[CustomResourceDefinition]) -> Pages {
    let mut kinds: Vec<Kind> = definitions.iter().map(Kind::new).collect();
    kinds.sort_by(|a, b| (&a.api_version, &a.name).cmp(&(&b.api_version, &b.name)));
    let rows = kinds.iter().map(|kind| {
        [kind.link(), code_list([&kind.api_version]), kind.scope.clone(), kind.short_names.clone()]
    });
    let index = table(["Kind", "API version", "Scope", "Short names"], rows);
    let pages = kinds.iter().map(|kind| (kind.file(), kind.page(&kinds)));
    pages.chain([("api.md".to_owned(), format!("{INTRODUCTION}{index}"))]).collect()
}

struct Kind {
    name: String,
    api_version: String,
    scope: String,
    short_names: String,
    schema: Value,
}

impl Kind {
    fn new(CustomResourceDefinition { spec, .. }: &CustomResourceDefinition) -> Self {
        let version = spec.versions.iter().find(|version| version.storage).unwrap();
        Self {
            name: spec.names.kind.clone(),
            api_version: format!("{}/{}", spec.group, version.name),
            scope: spec.scope.clone(),
            short_names: code_list(spec.names.short_names.iter().flatten()),
            schema: json!(version.schema)["openAPIV3Schema"].take(),
        }
    }

    fn file(&self) -> String {
        format!("{}.md", self.name.to_lowercase())
    }

    fn link(&self) -> String {
        format!("[{}]({})", self.name, self.file())
    }

    fn page(&self, all: &[Self]) -> String {
        let Self { name, api_version, scope, schema, .. } = self;
        let is_twin = |other: &&Self| {
            name.strip_prefix("Cluster") == Some(&other.name) && other.fields() == self.fields()
        };
        let body = match all.iter().find(is_twin) {
            Some(twin) => format!("\nIt has the fields of {}.\n", twin.link()),
            None => self.fields(),
        };
        let purpose = description(schema);
        format!("# {name}\n\n{purpose}\n\nAPI version: `{api_version}`. Scope: {scope}.\n{body}")
    }

    fn fields(&self) -> String {
        let mut own: Vec<_> = properties(&self.schema).collect();
        own.retain(|(name, _)| !["apiVersion", "kind", "metadata"].contains(name));
        let mut text = String::new();
        describe(&mut text, "", &self.schema, &own);
        text
    }
}

fn properties(schema: &Value) -> impl Iterator<Item = (&str, &Value)> {
    schema["properties"].as_object().into_iter().flatten().map(|(name, field)| (&**name, field))
}

/// Adds a table of `fields`, which belong to the object at `path`, then a section for each object among them.
fn describe(text: &mut String, path: &str, object: &Value, fields: &[(&str, &Value)]) {
    let required = object["required"].as_array().cloned().unwrap_or_default();
    let rows = fields.iter().map(|&(name, field)| {
        let rules = rules(field, required.contains(&name.into()));
        [format!("`{name}`"), type_of(field), rules, description(field)]
    });
    *text += &table(["Field", "Type", "Rules", "Meaning"], rows);
    for (name, field) in fields {
        let (suffix, element) = innermost(field);
        let inner: Vec<_> = properties(element).collect();
        if !inner.is_empty() {
            let path = format!("{path}.{name}{suffix}");
            text.extend(["\n## `", &path[1..], "`\n"]);
            describe(text, &path, element, &inner);
        }
    }
}

/// The element within any lists and maps, and the way to it, such as `[]`.
fn innermost(schema: &Value) -> (String, &Value) {
    let (step, inner) = match (&schema["items"], &schema["additionalProperties"]) {
        (items @ Value::Object(_), _) => ("[]", items),
        (_, values @ Value::Object(_)) => (".*", values),
        _ => return (String::new(), schema),
    };
    let (rest, element) = innermost(inner);
    (format!("{step}{rest}"), element)
}

fn type_of(schema: &Value) -> String {
    match schema["type"].as_str() {
        Some("array") => format!("list of {}", type_of(&schema["items"])),
        Some("object") if schema["additionalProperties"].is_object() => {
            format!("map of {}", type_of(&schema["additionalProperties"]))
        }
        Some("string") if schema["format"] == "date-time" => "time".to_owned(),
        Some("string") if schema["format"] == "byte" => "base64".to_owned(),
        Some(name) => name.to_owned(),
        None if schema["x-kubernetes-int-or-string"] == true => "integer or string".to_owned(),
        None => "any".to_owned(),
    }
}

fn rules(schema: &Value, is_required: bool) -> String {
    let mut rules = Vec::from_iter(is_required.then(|| "required".to_owned()));
    if let Some(values) = innermost(schema).1["enum"].as_array() {
        rules.push(format!("one of {}", code_list(values.iter().map(literal))));
    }
    for (keyword, label) in BOUNDS {
        rules.extend(schema.get(keyword).map(|bound| format!("{label} `{}`", literal(bound))));
    }
    rules.join("; ")
}

fn literal(value: &Value) -> String {
    match value {
        Value::String(text) if !text.is_empty() => text.clone(),
        // Bounds are stored as floats.
        other => other.to_string().trim_end_matches(".0").to_owned(),
    }
}

fn description(schema: &Value) -> String {
    schema["description"].as_str().unwrap_or_default().to_owned()
}

#[test]
fn fields_within_lists_and_maps_get_sections_of_their_own() {
    let rule = json!({"type": "object", "required": ["mode"], "properties": {
        "mode": {"type": "string", "enum": ["On", "Off"], "default": "On", "description": "Which."},
    }});
    let rules = json!({"type": "object", "additionalProperties": {"type": "array", "items": rule}});
    let mut text = String::new();
    describe(&mut text, ".spec", &json!({}), &[("rules", &rules)]);
    assert!(text.contains("| `rules` | map of list of object |"), "{text}");
    let (_, section) = text.split_once("## `spec.rules.*[]`").unwrap();
    let row = "| `mode` | string | required; one of `On`, `Off`; default `On` | Which. |\n";
    assert!(section.ends_with(row), "{section}");
}
