#include "core/require.hpp"
#include "text/stages/stages.hpp"

namespace reel::detail {
namespace {

/// The scripts of Unicode 9, which Hugging Face knows, less Common, Han and the two kana.
constexpr std::string_view other_scripts =
    "Latin Cyrillic Arabic Greek Hangul Devanagari Inherited Adlam Ahom Anatolian_Hieroglyphs "
    "Armenian Avestan Balinese Bamum Bassa_Vah Batak Bengali Bhaiksuki Bopomofo Brahmi Braille "
    "Buginese Buhid Canadian_Aboriginal Carian Caucasian_Albanian Chakma Cham Cherokee Coptic "
    "Cuneiform Cypriot Deseret Duployan Egyptian_Hieroglyphs Elbasan Ethiopic Georgian Glagolitic "
    "Gothic Grantha Gujarati Gurmukhi Hanunoo Hatran Hebrew Imperial_Aramaic "
    "Inscriptional_Pahlavi Inscriptional_Parthian Javanese Kaithi Kannada Kayah_Li Kharoshthi "
    "Khmer Khojki Khudawadi Lao Lepcha Limbu Linear_A Linear_B Lisu Lycian Lydian Mahajani "
    "Malayalam Mandaic Manichaean Marchen Meetei_Mayek Mende_Kikakui Meroitic_Cursive "
    "Meroitic_Hieroglyphs Miao Modi Mongolian Mro Multani Myanmar Nabataean New_Tai_Lue Newa Nko "
    "Ogham Ol_Chiki Old_Hungarian Old_Italic Old_North_Arabian Old_Permic Old_Persian "
    "Old_South_Arabian Old_Turkic Oriya Osage Osmanya Pahawh_Hmong Palmyrene Pau_Cin_Hau Phags_Pa "
    "Phoenician Psalter_Pahlavi Rejang Runic Samaritan Saurashtra Sharada Shavian Siddham "
    "SignWriting Sinhala Sora_Sompeng Sundanese Syloti_Nagri Syriac Tagalog Tagbanwa Tai_Le "
    "Tai_Tham Tai_Viet Takri Tamil Tangut Telugu Thaana Thai Tibetan Tifinagh Tirhuta Ugaritic Vai "
    "Warang_Citi Yi ";

}  // namespace

Pattern script_runs() {
  // Japanese counts as one script, with its long-vowel mark.
  const std::string japanese = fmt::format(R"({}{}{}\x{{30FC}})", script_class("Han"),
                                           script_class("Hiragana"), script_class("Katakana"));
  std::vector<std::string> scripts{fmt::format("[{}]", japanese),
                                   R"((?![ \x{30FC}]))" + script_class("Common")};
  std::string known = japanese + script_class("Common");
  for (std::string_view rest = other_scripts; !rest.empty();) {
    const std::string_view name = rest.substr(0, rest.find(' '));
    rest.remove_prefix(name.size() + 1);
    known += scripts.emplace_back(script_class(name));
  }
  // Group 1 is a character that belongs to whichever script came before it.
  std::string expression = fmt::format("(?(DEFINE)( |[^{}]))(?!)", known);
  for (const std::string& script : scripts) expression += fmt::format("|{0}(?:{0}|(?1))*+", script);
  return Pattern::pcre2(expression);
}

}  // namespace reel::detail
