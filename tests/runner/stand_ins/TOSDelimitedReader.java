package org.talend.fileprocess;

import java.nio.charset.Charset;
import java.nio.file.*;

/** Has the name and the constructor by which ctx finds the path of an implicit load. */
public class TOSDelimitedReader {
    public final java.util.List<String> lines;

    public TOSDelimitedReader(String path, String encoding, String field, String row, boolean skip) throws Exception {
        lines = Files.readAllLines(Paths.get(path), Charset.forName(encoding));
    }
}
