package routines.system;

import java.math.BigInteger;
import java.util.Arrays;
import javax.crypto.Cipher;
import javax.crypto.spec.SecretKeySpec;

/** As up to Talend 7.2: whatever does not decrypt is a plain password. */
public class PasswordEncryptUtil {
    public static String decryptPassword(String text) {
        try {
            byte[] marked = new BigInteger("01" + text, 16).toByteArray();
            Cipher cipher = Cipher.getInstance("DES");
            cipher.init(Cipher.DECRYPT_MODE, new SecretKeySpec("Talend-K".getBytes(), "DES"));
            return new String(cipher.doFinal(Arrays.copyOfRange(marked, 1, marked.length)), "UTF-8");
        } catch (Exception failure) {
            return text;
        }
    }
}
