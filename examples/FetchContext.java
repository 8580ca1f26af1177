import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.net.URI;
import java.net.URLEncoder;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Properties;

/** Needs Java 11 and no library. Usage: java FetchContext.java ENVIRONMENT JOB */
public class FetchContext {
    static Properties fetch(String environment, String job) throws IOException, InterruptedException {
        String url = String.format("%s/v1/projects/%s/environments/%s/context?format=properties&job=%s",
                System.getenv("CTX_URL"), encoded(System.getenv().getOrDefault("CTX_PROJECT", "default")),
                encoded(environment), encoded(job));
        HttpRequest request = HttpRequest.newBuilder(URI.create(url))
                .header("Authorization", "Bearer " + System.getenv("CTX_TOKEN"))
                .version(HttpClient.Version.HTTP_1_1)
                .timeout(Duration.ofSeconds(10))
                .build();
        HttpResponse<byte[]> reply = HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofByteArray());
        if (reply.statusCode() != 200) { // A refusal says why, and never holds a secret.
            throw new IOException("HTTP " + reply.statusCode() + ": " + new String(reply.body(), StandardCharsets.UTF_8));
        }
        Properties context = new Properties();
        context.load(new ByteArrayInputStream(reply.body()));
        return context;
    }

    static String encoded(String name) {
        return URLEncoder.encode(name, StandardCharsets.UTF_8);
    }

    public static void main(String[] arguments) throws IOException, InterruptedException {
        Properties context = fetch(arguments[0], arguments[1]);
        System.out.println("Loading from " + context.getProperty("jdbc_url"));
    }
}
