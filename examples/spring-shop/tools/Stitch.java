import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * A stitcher. It reads its task as JSON from standard input, and in the files that the task lists
 * replaces `old_pattern` by `new_pattern`, except within a longer name.
 */
public class Stitch {
    public static void main(String[] arguments) throws IOException {
        var input = new String(System.in.readAllBytes(), StandardCharsets.UTF_8);
        var task = (Map<?, ?>) new Json(input).value();
        var parameters = (Map<?, ?>) task.get("parameters");
        var literal = Pattern.quote((String) parameters.get("old_pattern"));
        var old = Pattern.compile("(?<![\\w$])" + literal + "(?![\\w$])");
        var replacement = Matcher.quoteReplacement((String) parameters.get("new_pattern"));

        for (var file : (List<?>) task.get("files")) {
            var path = Path.of((String) file);
            var uses = old.matcher(Files.readString(path));
            if (uses.find()) {
                Files.writeString(path, uses.replaceAll(replacement));
            }
        }
    }
}

/** Reads valid JSON, for which the JDK has nothing. Numbers, booleans and null stay text. */
class Json {
    private final String text;
    private int at;

    Json(String text) {
        this.text = text;
    }

    Object value() {
        if (take('{')) {
            var members = new HashMap<Object, Object>();
            while (!take('}')) {
                members.put(value(), value());
            }
            return members;
        }
        if (take('[')) {
            var items = new ArrayList<Object>();
            while (!take(']')) {
                items.add(value());
            }
            return items;
        }
        if (take('"')) {
            return string();
        }
        int start = at;
        do {
            at++;
        } while (",]}".indexOf(text.charAt(at)) < 0);
        return text.substring(start, at).strip();
    }

    /** Passes over space and separators, and then over `mark` if that is next. */
    private boolean take(char mark) {
        while (" \t\r\n,:".indexOf(text.charAt(at)) >= 0) {
            at++;
        }
        boolean found = text.charAt(at) == mark;
        if (found) {
            at++;
        }
        return found;
    }

    private String string() {
        var string = new StringBuilder();
        for (char c = text.charAt(at++); c != '"'; c = text.charAt(at++)) {
            if (c == '\\') {
                int known = "\"\\/bfnrt".indexOf(text.charAt(at++));
                if (known >= 0) {
                    c = "\"\\/\b\f\n\r\t".charAt(known);
                } else {
                    c = (char) Integer.parseInt(text, at, at + 4, 16);
                    at += 4;
                }
            }
            string.append(c);
        }
        return string.toString();
    }
}
