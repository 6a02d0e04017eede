"""Small PDFs, written out in full so that a test can also make wrong ones."""

# Red on the left and blue on the right.
_IMAGE = b"<</Subtype/Image/Width 2/Height 1/ColorSpace/DeviceRGB/BitsPerComponent 8"
_CHINESE_FONT = (
    b"<</Type/Font/Subtype/Type0/BaseFont/STSong-Light/Encoding/UniGB-UCS2-H/DescendantFonts["
    b"<</Type/Font/Subtype/CIDFontType0/BaseFont/STSong-Light"
    b"/CIDSystemInfo<</Registry(Adobe)/Ordering(GB1)/Supplement 2>>>>]>>"
)
SCAN = b"q 600 0 0 800 0 0 cm /Photo Do Q "
FIGURE = b"q 300 0 0 200 50 50 cm /Photo Do Q "
LOGO = b"q 30 0 0 30 50 50 cm /Photo Do Q "
CHART = b"50 50 m 500 700 l S "
PASSWORD = b"/ID[<00><00>]/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<%b>/U<%b>>>" % (
    (b"ab" * 32,) * 2
)


def words(text):
    if text.isascii():
        return b"BT /Latin 12 Tf 50 700 Td (%b) Tj ET " % text.encode()
    return b"BT /Chinese 12 Tf 50 700 Td <%b> Tj ET " % text.encode("utf-16-be").hex().encode()


def pdf(*pages, trailer=b"", filled_in=None, forms=()):
    """Each page is its drawing commands. `forms` are further ones, named /Form0 and so on."""
    named = b"".join(b"/Form%d %d 0 R" % (at, 5 + at) for at in range(len(forms)))
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        None,
        b"<</Font<</Latin<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>/Chinese%b>>"
        b"/XObject<</Photo 4 0 R%b>>>>" % (_CHINESE_FONT, named),
        _stream(bytes([255, 0, 0, 0, 0, 255]), _IMAGE),
        *map(_form, forms),
    ]
    field = b""
    if filled_in:
        objects.append(_form(words(filled_in)))
        field = b"/Annots[<</Subtype/Widget/FT/Tx/F 4/Rect[0 0 600 400]/AP<</N %d 0 R>>>>]"
        field %= len(objects)
    kids = []
    for content in pages:
        objects.append(_stream(content))
        page = (
            b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Resources 3 0 R/Contents %d 0 R%b>>"
        )
        objects.append(page % (len(objects), field))
        kids.append(b"%d 0 R" % len(objects))
    objects[1] = b"<</Type/Pages/Count %d/Kids[%b]>>" % (len(kids), b" ".join(kids))
    data, table = bytearray(b"%PDF-1.4\n"), bytearray(b"0000000000 65535 f \n")
    for number, body in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(data)
        data += b"%d 0 obj\n%b\nendobj\n" % (number, body)
    count = len(objects) + 1
    end = b"xref\n0 %d\n%btrailer\n<</Size %d/Root 1 0 R%b>>\nstartxref\n%d\n%%%%EOF\n"
    return bytes(data + end % (count, table, count, trailer, len(data)))


def endless():
    """Two kilobytes that draw ten thousand million lines."""
    forms = [CHART, *(b"/Form%d Do " % level * 10 for level in range(10))]
    return pdf(b"/Form10 Do", forms=forms)


def _form(content):
    return _stream(content, b"<</Type/XObject/Subtype/Form/BBox[0 0 600 800]/Resources 3 0 R")


def _stream(content, opening=b"<<"):
    return b"%b/Length %d>>\nstream\n%b\nendstream" % (opening, len(content), content)
