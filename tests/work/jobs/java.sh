# shellcheck shell=bash
cat >Main.java <<'END'
import java.net.*;
import java.nio.file.*;
import java.util.stream.*;

public class Main {
  public static void main(String[] arguments) throws Exception {
    System.out.println(IntStream.rangeClosed(1, 1000).parallel().sum());
    WatchService watcher = FileSystems.getDefault().newWatchService();
    Path.of(".").register(watcher, StandardWatchEventKinds.ENTRY_CREATE);
    new ProcessBuilder("touch", "made").start().waitFor();
    System.out.println(watcher.take().pollEvents().get(0).context());
    try (ServerSocket server = new ServerSocket(0);
         Socket client = new Socket("localhost", server.getLocalPort())) {
      client.getOutputStream().write(42);
      System.out.println(server.accept().getInputStream().read());
    }
    Thread.sleep(Long.MAX_VALUE);
  }
}
END
javac Main.java
jar cfe main.jar Main Main.class
java -jar main.jar >output &
eventually expect $'500500\nmade\n42' cat output
jcmd $! Thread.print >threads
shows threads 'at Main.main'
