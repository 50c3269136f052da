import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.rmi.server.RMISocketFactory;

/**
 * Starts TLC with its RMI port, which it opens even when not distributed, on loopback only.
 * After a change: javac --release 8 -g:none sim/search/Loopback.java
 */
public class Loopback extends RMISocketFactory {
    @Override
    public ServerSocket createServerSocket(int port) throws IOException {
        return new ServerSocket(port, 0, InetAddress.getLoopbackAddress());
    }

    @Override
    public Socket createSocket(String host, int port) throws IOException {
        return new Socket(InetAddress.getLoopbackAddress(), port);
    }

    public static void main(String[] args) throws Exception {
        RMISocketFactory.setSocketFactory(new Loopback());
        Class.forName("tlc2.TLC").getMethod("main", String[].class).invoke(null, (Object) args);
    }
}
