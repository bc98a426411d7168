#include "base/message.h"

#include <gmock/gmock.h>

#include "tests/support/must.h"

namespace picket::test {
namespace {

TEST(MessageTest, APeersLastWordsArriveThoughItLeftOursUnread) {
  SocketPair pair = Must(MakeMessagePair());
  Must(SendMessage(pair.ours.get(), "unread"));
  Must(SendMessage(pair.theirs.get(), "last"));
  pair.theirs = {};
  EXPECT_EQ(Must(ReceiveMessage(pair.ours.get(), 16)).bytes, "last");
  EXPECT_TRUE(ReceiveMessage(pair.ours.get(), 16).Is(EPIPE));
}

}  // namespace
}  // namespace picket::test
