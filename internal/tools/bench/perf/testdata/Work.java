import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.regex.Pattern;

/**
 * A mixed JVM workload: calls, collections, regular expressions and garbage, on two threads.
 * Runs for about the number of CPU seconds given as its argument.
 */
public class Work {
  static final Pattern WORD = Pattern.compile("\\w+");
  static volatile long sink;

  static int fib(int n) {
    return n < 2 ? n : fib(n - 1) + fib(n - 2);
  }

  static long oneRound() {
    StringBuilder text = new StringBuilder();
    for (int i = 0; i < 5000; i++) text.append("key").append(i * 7919 % 1000).append(' ');
    List<String> words = new ArrayList<>();
    WORD.matcher(text).results().forEach(match -> words.add(match.group()));
    words.sort(null);
    Map<String, Integer> counts = new TreeMap<>();
    for (String word : words) counts.merge(word, 1, Integer::sum);
    return fib(27) + counts.size();
  }

  public static void main(String[] args) throws InterruptedException {
    double seconds = Double.parseDouble(args[0]);
    Runnable loop = () -> {
      while (ProcessHandle.current().info().totalCpuDuration().get().toMillis() < seconds * 1000) {
        for (int i = 0; i < 10; i++) sink += oneRound();
      }
    };
    Thread other = new Thread(loop);
    other.start();
    loop.run();
    other.join();
  }
}
