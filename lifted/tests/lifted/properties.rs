use lifted::names;
use lifted::quantity::{ParseError, Quantity};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const QUANTITY: &str = r"[+-]?[0-9]{1,19}(\.[0-9]{0,12})?([numkMGTPE]|[KMGTPE]i|e-?[0-7]?[0-9])?";
/// Any two of these have an exact sum in an `i128` of billionths.
const NANOS: std::ops::Range<i128> = -(10_i128.pow(30))..10_i128.pow(30);

fn nanos(count: i128) -> Quantity {
    format!("{count}n").parse().unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_canonical_form_keeps_the_value(text in QUANTITY) {
        let parsed: Quantity = text.parse()?;
        prop_assert_eq!(parsed.to_string().parse::<Quantity>()?, parsed);
    }

    #[test]
    fn any_text_is_refused_or_read_consistently(text in r"[-+.0-9eEKimé ]{0,12}|[0-9]{30,60}|\PC*") {
        if let Ok(parsed) = text.parse::<Quantity>() {
            prop_assert_eq!(parsed.to_string().parse::<Quantity>()?, parsed);
        }
    }

    #[test]
    fn arithmetic_agrees_with_integers(a in NANOS, b in NANOS, factor in -99_999..99_999_i64) {
        prop_assert_eq!(nanos(a) + nanos(b), nanos(a + b));
        prop_assert_eq!(nanos(a) - nanos(b), nanos(a - b));
        prop_assert_eq!(nanos(a) * factor, nanos(a * i128::from(factor)));
        prop_assert_eq!(nanos(a).cmp(&nanos(b)), a.cmp(&b));
    }

    #[test]
    fn order_holds_across_any_magnitudes(a in QUANTITY, b in QUANTITY) {
        let (a, b): (Quantity, Quantity) = (a.parse()?, b.parse()?);
        prop_assert_eq!(a.cmp(&b), b.cmp(&a).reverse());
        prop_assert_eq!(a.cmp(&b).is_eq(), a == b);
        prop_assert!(a.min(b).milli_value() <= a.max(b).milli_value());
    }

    #[test]
    fn well_formed_names_are_accepted(
        label in "[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?",
        value in "[a-zA-Z0-9]([-_.a-zA-Z0-9]{0,61}[a-zA-Z0-9])?",
    ) {
        names::dns_label(&label)?;
        names::label_value(&value)?;
        names::qualified_name(&format!("{label}.{label}/{value}"))?;
    }

    #[test]
    fn one_foreign_character_spoils_a_name(name in "[a-z]{1,9}[^-_./a-zA-Z0-9][a-z]{1,9}") {
        prop_assert!(names::dns_subdomain(&name).is_err());
        prop_assert!(names::qualified_name(&name).is_err());
    }
}

#[test]
fn extreme_quantities_are_refused_or_rounded() {
    let parse = str::parse::<Quantity>;
    assert_eq!(parse(&"1".repeat(257)), Err(ParseError::TooLong));
    for text in ["1e100", "10e2147483647", &"1".repeat(37)] {
        assert_eq!(parse(text), Err(ParseError::OutOfRange(text.to_owned())));
    }
    assert_eq!(parse("0.1e-2147483648"), Ok(nanos(1)));
}
