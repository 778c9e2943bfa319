//! The word classes in `vocabulary.txt`.

use std::sync::LazyLock;

use foldhash::HashMap;

#[derive(Clone, Copy, strum::EnumString)]
pub(super) enum WordClass {
    Failure,
    Recovery,
    Filler,
    Unit,
    Generic,
    Resource,
    Identifier,
    Incident,
    Occurrence,
    Severity,
    VolatileLabel,
    RunLabel,
    StatusLabel,
    ProseLabel,
    SubjectLabel,
}

/// The classes of one word.
#[derive(Clone, Copy, Default)]
pub(super) struct WordClasses(u32);

static CLASSES: LazyLock<HashMap<&str, WordClasses>> = LazyLock::new(|| {
    let (mut classes, mut class) = (HashMap::<_, WordClasses>::default(), WordClass::Failure);
    let lines = include_str!("vocabulary.txt").lines().filter(|line| !line.starts_with('#'));
    for word in lines.flat_map(str::split_whitespace) {
        match word.strip_circumfix('[', ']') {
            Some(name) => class = name.parse().expect("each section must name a word class"),
            None => classes.entry(word).or_default().0 |= 1 << class as u32,
        }
    }
    classes
});

impl WordClasses {
    /// `word` must be in lower case.
    pub fn from_word(word: &str) -> Self {
        CLASSES.get(word).copied().unwrap_or_default()
    }

    /// Returns the classes of the last word of `label`, which determines its meaning.
    pub fn from_label(label: &str) -> Self {
        let label = label.to_lowercase();
        let mut words = label.rsplit(|c: char| !c.is_alphanumeric()).filter(|it| !it.is_empty());
        let (last, previous) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
        if matches!(last, "id" | "number")
            && Self::from_word(previous).contains(WordClass::RunLabel)
        {
            return Self(1 << WordClass::VolatileLabel as u32);
        }
        Self::from_word(last)
    }

    pub fn contains(self, class: WordClass) -> bool {
        self.0 & (1 << class as u32) != 0
    }

    pub fn is_state(self) -> bool {
        self.contains(WordClass::Failure) || self.contains(WordClass::Recovery)
    }
}
