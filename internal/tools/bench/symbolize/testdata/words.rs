// A program that pulls in a fair part of Rust's standard library.
use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufRead};
use std::sync::mpsc;
use std::thread;

fn main() -> io::Result<()> {
    let (send, receive) = mpsc::channel::<String>();
    let counter = thread::spawn(move || {
        let mut counts = HashMap::new();
        for line in receive {
            for word in line.split_whitespace() {
                *counts.entry(word.to_lowercase()).or_insert(0u32) += 1;
            }
        }
        counts
    });
    for line in io::stdin().lock().lines() {
        send.send(line?).expect("the counter has stopped");
    }
    drop(send);
    let mut ranks: BTreeMap<u32, Vec<String>> = BTreeMap::new();
    for (word, count) in counter.join().unwrap() {
        ranks.entry(count).or_default().push(word);
    }
    for (count, mut words) in ranks.into_iter().rev() {
        words.sort();
        println!("{count:6} {:.1} {words:?}", (count as f64).log2());
    }
    Ok(())
}
