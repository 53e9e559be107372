//! Searching for text in all that a span says.

use tracedock_model::{Attributes, Catalog, Span};

pub struct SpanText {
    /// In lower case.
    wanted: String,
    /// Whether each site's name has it.
    is_in_site: Vec<bool>,
}

impl SpanText {
    pub fn new(catalog: &Catalog, text: &str) -> Self {
        let wanted = text.to_lowercase();
        let is_in_site = catalog.sites().map(|(_, site)| site.name.to_lowercase().contains(&wanted)).collect();
        Self { wanted, is_in_site }
    }

    pub fn is_in(&self, span: &Span) -> bool {
        self.is_in_site.get(span.site.0 as usize) == Some(&true)
            || span.detail.as_deref().is_some_and(|detail| {
                detail.name.as_ref().is_some_and(|name| name.to_lowercase().contains(&self.wanted))
                    || self.is_in_attributes(&detail.attributes)
            })
    }

    /// A key alone does not match, since every zone text has the same one.
    fn is_in_attributes(&self, attributes: &Attributes) -> bool {
        let pair = self.wanted.split_once('=');
        attributes.to_labels().iter().any(|(key, value)| {
            let value = value.to_lowercase();
            value.contains(&self.wanted)
                || pair.is_some_and(|(wanted_key, wanted)| key.to_lowercase() == wanted_key && value.contains(wanted))
        })
    }
}
