(* Maps, hash tables, formatting, exceptions and the collector. *)
module Words = Map.Make (String)

let () =
  let table = Hashtbl.create 7 and words = ref Words.empty in
  for i = 1 to 400 do
    let word = Printf.sprintf "%x-%g" (i * 7919 mod 257) (sqrt (float i)) in
    Hashtbl.replace table word (List.init (i mod 9) succ);
    words := Words.add word (try Words.find word !words with Not_found -> i) !words
  done;
  Gc.compact ();
  let sorted = List.sort compare (List.of_seq (Hashtbl.to_seq table)) in
  Format.printf "@[%d@ %s@]@." (Words.cardinal !words) (Digest.to_hex (Digest.string (Marshal.to_string sorted [])))
