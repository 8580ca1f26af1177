import com.fasterxml.jackson.databind.ObjectMapper;
import java.util.*;
import org.springframework.core.env.*;
import org.springframework.http.*;
import org.springframework.web.client.RestTemplate;

/** Fetches as Spring Cloud Config's client does, and prints each property as Spring's Environment gives it. */
public class SpringReader {
    @SuppressWarnings("unchecked")
    public static void main(String[] arguments) throws Exception {
        HttpHeaders headers = new HttpHeaders();
        headers.set("Accept", "application/vnd.spring-cloud.config-server.v2+json");
        headers.set("X-Config-Token", new String(System.in.readAllBytes()));
        Map<String, List<Map<String, Map<String, Object>>>> answer =
            new RestTemplate().exchange(arguments[0], HttpMethod.GET, new HttpEntity<>(headers), Map.class).getBody();
        Map<String, Object> source = answer.get("propertySources").get(0).get("source");
        StandardEnvironment environment = new StandardEnvironment();
        environment.getPropertySources().addFirst(new MapPropertySource("configserver", source));
        Map<String, String> properties = new TreeMap<>();
        for (String name : source.keySet()) properties.put(name, environment.getProperty(name));
        new ObjectMapper().writeValue(System.out, properties);
    }
}
