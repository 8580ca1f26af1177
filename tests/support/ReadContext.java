import java.io.InputStream;
import java.nio.charset.Charset;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.text.SimpleDateFormat;
import java.util.Properties;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * Prints what Java reads from a context file, as one JSON object in ASCII.
 *
 * <p>Arguments: {@code properties FILE}, {@code talend FILE SEPARATOR} or {@code talend-dates FILE SEPARATOR}.
 */
public class ReadContext {
    public static void main(String[] arguments) throws Exception {
        Path file = Path.of(arguments[1]);
        Properties values = arguments[0].equals("properties") ? properties(file) : implicitLoad(file, arguments[2]);
        StringBuilder json = new StringBuilder();
        for (String name : values.stringPropertyNames()) {
            String value = values.getProperty(name);
            if (arguments[0].equals("talend-dates")) {
                value = new SimpleDateFormat("yyyy-MM-dd HH:mm:ss").parse(value).toInstant().toString();
            }
            json.append(json.length() == 0 ? "" : ",").append(quoted(name)).append(':').append(quoted(value));
        }
        System.out.println("{" + json + "}");
    }

    static Properties properties(Path file) throws Exception {
        Properties values = new Properties();
        try (InputStream stream = Files.newInputStream(file)) {
            values.load(stream);
        }
        return values;
    }

    /** A stand-in for a Talend job: it follows the rules of the implicit load, and is not Talend's code. */
    static Properties implicitLoad(Path file, String separator) throws Exception {
        byte[] bytes = Files.readAllBytes(file);
        String text = new String(bytes, StandardCharsets.UTF_8);
        text = text.startsWith("\uFEFF") ? text.substring(1) : new String(bytes, Charset.forName("ISO-8859-15"));
        String literal = Pattern.quote(separator);
        Pattern row = Pattern.compile("^([^" + literal + "]*)" + literal + "(.*)$");
        Properties values = new Properties();
        for (String line : text.split("\r\n|\r|\n")) {
            Matcher match = row.matcher(line);
            if (match.matches()) {
                String name = match.group(1).trim();
                if (!name.startsWith("#") && !name.startsWith("!")) {
                    values.setProperty(name, match.group(2));
                }
            }
        }
        return values;
    }

    static String quoted(String text) {
        StringBuilder json = new StringBuilder("\"");
        for (char unit : text.toCharArray()) {
            json.append("\\u").append(Integer.toHexString(0x10000 | unit).substring(1));
        }
        return json.append('"').toString();
    }
}
