// Ranges, formatting, JSON, big integers and an exception.
import std.algorithm, std.array, std.bigint, std.conv, std.format, std.json, std.range, std.stdio;

void main() {
    int[string] counts;
    foreach (i; iota(60)) counts[format("%x-%.2f", i * 7919 % 257, i / 7.0)] += i;
    writeln(counts.keys.sort.take(4), parseJSON(JSONValue(counts).toString).object.length, BigInt(7) ^^ 300 / 11);
    try "x".to!int; catch (ConvException e) writeln(e.msg);
}
