//! Parts of a state that its successors share.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

/// A value that is copied, and hashed again, only when it is edited. Hashing is most of a search.
#[derive(Clone, Debug, Default)]
pub struct Shared<T>(Arc<(T, OnceLock<u64>)>);

impl<T: Clone> Shared<T> {
    pub fn new(value: T) -> Self {
        Self(Arc::new((value, OnceLock::new())))
    }

    pub fn edit(&mut self) -> &mut T {
        let (value, hash) = Arc::make_mut(&mut self.0);
        hash.take();
        value
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.0
    }
}

impl<T: PartialEq> PartialEq for Shared<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || **self == **other
    }
}

impl<T: Eq> Eq for Shared<T> {}

impl<T: Hash> Hash for Shared<T> {
    fn hash<H: Hasher>(&self, to: &mut H) {
        to.write_u64(*self.0.1.get_or_init(|| {
            let mut hasher = DefaultHasher::new();
            (**self).hash(&mut hasher);
            hasher.finish()
        }));
    }
}
