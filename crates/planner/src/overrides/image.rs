//! Image references: `[registry/]repository[:tag][@digest]`. Nothing is normalised, so `nginx` has
//! no registry and no tag.

use flotilla_api::policy::{ImageComponent, ImageOverrider, OverriderOperator};

use super::Problem;

/// `reference` with one part changed.
pub(super) fn apply(reference: &str, overrider: &ImageOverrider) -> Result<String, Problem> {
    let image = Image::parse(reference).ok_or(Problem::NotAnImage)?;
    let value = overrider.value.as_deref().unwrap_or_default();
    let changed = |part: &str| match overrider.operator {
        OverriderOperator::Add => format!("{part}{value}"),
        OverriderOperator::Replace => value.to_owned(),
        OverriderOperator::Remove => String::new(),
    };
    match overrider.component {
        ImageComponent::Registry => {
            let registry = &changed(image.registry);
            (registry.is_empty() || is_prefix(registry))
                .then(|| Image { registry, ..image }.print())
                .ok_or(Problem::SpoiltImage("registry"))
        }
        ImageComponent::Repository => {
            let repository = &changed(image.repository);
            Some(Image { repository, ..image }.print())
                .filter(|result| Image::parse(result).is_some())
                .ok_or(Problem::SpoiltImage("repository"))
        }
        // The old digest goes with the old tag, since it would overrule the new one.
        ImageComponent::Tag => {
            let version = changed(if image.tag.is_empty() { image.digest } else { image.tag });
            let (tag, digest) = match version.split_once('@') {
                _ if overrider.operator == OverriderOperator::Remove => ("", ""),
                Some((tag, digest)) if is_tag(tag) && is_digest(digest) => (tag, digest),
                None if is_tag(&version) => (&*version, ""),
                None if is_digest(&version) => ("", &*version),
                _ => return Err(Problem::SpoiltImage("tag or digest")),
            };
            Ok(Image { tag, digest, ..image }.print())
        }
    }
}

/// An absent part is empty.
#[derive(Clone, Copy)]
struct Image<'a> {
    registry: &'a str,
    repository: &'a str,
    tag: &'a str,
    digest: &'a str,
}

impl<'a> Image<'a> {
    fn parse(reference: &'a str) -> Option<Self> {
        let (rest, digest) = match reference.split_once('@') {
            Some((rest, digest)) => is_digest(digest).then_some((rest, digest))?,
            None => (reference, ""),
        };
        let (name, tag) = match rest.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')) {
            Some((name, tag)) => is_tag(tag).then_some((name, tag))?,
            None => (rest, ""),
        };
        let (registry, repository) = match name.split_once('/') {
            Some((host, path)) if host.contains(['.', ':']) || host == "localhost" => {
                is_prefix(host).then_some((host, path))?
            }
            _ => ("", name),
        };
        let image = Self { registry, repository, tag, digest };
        repository.split('/').all(is_path_component).then_some(image)
    }

    fn print(self) -> String {
        let after = |mark: &str, part: &str| {
            if part.is_empty() { String::new() } else { format!("{mark}{part}") }
        };
        let slash = if self.registry.is_empty() { "" } else { "/" };
        let (tag, digest) = (after(":", self.tag), after("@", self.digest));
        format!("{}{slash}{}{tag}{digest}", self.registry, self.repository)
    }
}

/// A host, or a host and a path: mirrors are often given as `mirror.example/docker.io`.
fn is_prefix(text: &str) -> bool {
    text.split('/').all(|part| !part.is_empty() && is_made_of(part, "._-:[]"))
}

fn is_path_component(text: &str) -> bool {
    let is_letter = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_separator = |run: &str| matches!(run, "." | "_" | "__") || run.chars().all(|c| c == '-');
    text.starts_with(is_letter)
        && text.ends_with(is_letter)
        && text.split(is_letter).all(is_separator)
}

fn is_tag(text: &str) -> bool {
    (1..=128).contains(&text.len()) && !text.starts_with(['.', '-']) && is_made_of(text, "._-")
}

fn is_digest(text: &str) -> bool {
    text.split_once(':').is_some_and(|(algorithm, hash)| {
        matches!((algorithm, hash.len()), ("sha256", 64) | ("sha384", 96) | ("sha512", 128))
            && hash.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f'))
    })
}

fn is_made_of(text: &str, punctuation: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}
