//! The fee and its payments, in SQLite.

use anyhow::Result;
use rusqlite::Connection;

/// What can refuse a late write. Any one of them is enough for this fee.
pub(crate) const CHECKS: [&str; 3] = ["the fencing token", "the unique key", "the INIT to DEDUCTED update"];

pub(crate) struct Ledger(Connection);

impl Ledger {
    pub(crate) fn open(path: &str) -> Result<Ledger> {
        Ok(Ledger(Connection::open(path)?))
    }

    pub(crate) fn create(path: &str) -> Result<Ledger> {
        let ledger = Ledger::open(path)?;
        ledger.0.execute_batch(
            "CREATE TABLE fees (id INTEGER PRIMARY KEY, status TEXT NOT NULL, token INTEGER NOT NULL);
             CREATE TABLE payments (fee INTEGER NOT NULL);
             INSERT INTO fees VALUES (42, 'INIT', 0);",
        )?;
        Ok(ledger)
    }

    pub(crate) fn add_unique_key(&self) -> Result<()> {
        Ok(self.0.execute_batch("CREATE UNIQUE INDEX one_payment_a_fee ON payments (fee)")?)
    }

    pub(crate) fn status(&self) -> Result<String> {
        Ok(self.0.query_row("SELECT status FROM fees WHERE id = 42", [], |row| row.get(0))?)
    }

    pub(crate) fn payments(&self) -> Result<usize> {
        Ok(self.0.query_row("SELECT count(*) FROM payments", [], |row| row.get::<_, i64>(0))?.try_into()?)
    }

    /// Trusts the lock, and checks nothing.
    pub(crate) fn record(&self) -> Result<()> {
        Ok(self.0.execute_batch(
            "BEGIN;
             INSERT INTO payments VALUES (42);
             UPDATE fees SET status = 'DEDUCTED' WHERE id = 42;
             COMMIT;",
        )?)
    }

    /// Shuts out every earlier holder. It comes before the first read, so that what is read stays true.
    pub(crate) fn claim(&self, token: u64) -> Result<bool> {
        Ok(self.0.execute("UPDATE fees SET token = ?1 WHERE id = 42 AND token < ?1", [i64::try_from(token)?])? == 1)
    }

    /// Records the payment, or changes nothing and gives the checks that refused it.
    pub(crate) fn record_fenced(&self, token: u64) -> Result<Vec<&'static str>> {
        let transaction = self.0.unchecked_transaction()?;
        let changed = [
            transaction.execute("UPDATE fees SET token = ?1 WHERE id = 42 AND token = ?1", [i64::try_from(token)?])?,
            transaction.execute("INSERT INTO payments VALUES (42) ON CONFLICT (fee) DO NOTHING", [])?,
            transaction.execute("UPDATE fees SET status = 'DEDUCTED' WHERE id = 42 AND status = 'INIT'", [])?,
        ];
        let refusals: Vec<_> =
            CHECKS.into_iter().zip(changed).filter_map(|(check, rows)| (rows == 0).then_some(check)).collect();
        if refusals.is_empty() {
            transaction.commit()?;
        }
        Ok(refusals)
    }
}
